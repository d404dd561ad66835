"""Every public function and estimator, through each interface, on many kinds of input."""
