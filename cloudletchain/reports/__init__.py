"""What every report shares. A report is one HTML file, with its plots inside it and no script."""
