"""All that needs torch. The resident agent runs this as a child, and never imports it."""
