"""What `compare` and `diagnose` found, and the HTML pages of `compare` and `report`."""
