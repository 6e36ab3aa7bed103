"""The networks, the grid and the losses, in torch."""
