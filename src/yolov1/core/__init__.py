"""What every other part shares: specs, boxes, suppression, errors and safe files."""
