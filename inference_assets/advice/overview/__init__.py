"""What `report` shows of a range of dates, from the project's own tables."""
