"""What users see: commands, reports and figures."""
