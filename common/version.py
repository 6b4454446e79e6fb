"""The release. The build reads it from here."""

VERSION = "0.1.0.dev0"
