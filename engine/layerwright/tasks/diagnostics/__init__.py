"""What shows where a model of any task goes wrong, and on which inputs it relies."""
