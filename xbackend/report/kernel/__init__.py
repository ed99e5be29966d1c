"""What every format says about one kernel."""
