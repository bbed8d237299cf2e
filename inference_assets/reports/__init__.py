"""What `compare` and `diagnose` report: their data, and the comparison's charts and page."""
