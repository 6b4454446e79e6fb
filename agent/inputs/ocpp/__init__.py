"""The OCPP proxy, between a site's chargers and their back office."""
