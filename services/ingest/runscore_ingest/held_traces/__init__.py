"""Shows what held traces have in them: runs whose root has not come, and spans that make no session."""
