"""RecSim (Ie et al. 2019): a built-in array simulator, and Google's own behind the same spaces."""
