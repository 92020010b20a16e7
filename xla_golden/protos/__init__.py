"""Changes to HLO module protos, and the analyses that guide them."""
