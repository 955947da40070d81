"""SiamFC: an unpadded AlexNet and one correlation over all channels."""
