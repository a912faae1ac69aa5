"""From users' tables and labels to the checked, split hosts that training needs."""
