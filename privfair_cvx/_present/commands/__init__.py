"""The privfair command: arguments, printing and exit codes."""
