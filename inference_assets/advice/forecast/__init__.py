"""Forecasts of tasks, time and cost, and the measurements that they start from."""
