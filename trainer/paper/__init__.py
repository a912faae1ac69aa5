"""The ICFSUS-EC4.5 ensemble of Lu et al., as the paper gives it."""
