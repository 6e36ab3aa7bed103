"""Running a model: engines, the Detector and result files."""
