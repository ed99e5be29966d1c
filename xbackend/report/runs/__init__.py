"""What every report of a run says about its records, whatever the format."""
