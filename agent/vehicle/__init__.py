"""The vehicle agent: ranks stations on board and uploads to rounds."""
