"""What every layer shares: errors, files, records, schedules and hardware facts."""
