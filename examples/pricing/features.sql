-- One row for each brand, store and week. prepare.py trains on this same query.
-- Means are rounded, because the last digit of a sum depends on the order of the rows.
WITH history AS (
    SELECT
        *,
        round(avg(price) OVER last_quarter, 6) AS usual_price,
        avg(cartons) OVER last_quarter AS usual_cartons,
        min(price) OVER last_year AS lowest_price,
        max(price) OVER last_year AS highest_price,
        lag(price) OVER (PARTITION BY store, brand ORDER BY week) AS last_price
    FROM sales
    WINDOW
        last_quarter AS (
            PARTITION BY store, brand ORDER BY week ROWS BETWEEN 13 PRECEDING AND 1 PRECEDING
        ),
        last_year AS (
            PARTITION BY store, brand ORDER BY week ROWS BETWEEN 52 PRECEDING AND 1 PRECEDING
        )
)
SELECT
    week, store, brand, cartons, cost, lowest_price, highest_price,
    usual_price, usual_cartons, coupon, advertised, income, graduates,
    -- No other input depends on the item's price this week, so `what_if` can vary this one alone.
    price / usual_price AS relative_price,
    last_price / usual_price AS last_relative_price,
    round(
        (sum(price / usual_price) OVER shelf - price / usual_price) / (count(*) OVER shelf - 1), 6
    ) AS rivals_relative_price
FROM history
JOIN stores USING (store)
WHERE usual_price IS NOT NULL
WINDOW shelf AS (PARTITION BY store, week)
