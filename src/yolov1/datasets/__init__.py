"""Reading and checking labelled images. `discovery.py` shows the steps in order."""
