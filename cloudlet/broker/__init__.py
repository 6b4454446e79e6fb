"""The Mosquitto that runs beside a cloudlet."""
