"""Migrations: what earlier releases saved, brought up to the present format."""
