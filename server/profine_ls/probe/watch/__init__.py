"""Measurement inside the script. Imported only after the script has imported torch."""
