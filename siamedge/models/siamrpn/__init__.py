"""SiamRPN++: region-proposal heads on depthwise correlations, at up to three depths of a backbone."""
