"""What a policy does, for those who must approve it: a page, and a small rule that imitates it."""
