"""The main tracker: MobileNetV3, cascaded depthwise correlation and an anchor-free head."""
