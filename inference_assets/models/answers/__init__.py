"""A member's answers, kept so that it is not asked the same thing twice."""
