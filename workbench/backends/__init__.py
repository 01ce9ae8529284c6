"""All that is peculiar to a language or a driver, with a folder for each back end."""
