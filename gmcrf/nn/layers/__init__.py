"""The layers, which hold parameters and check shapes. Every question goes to their `distribution`."""
