"""Factorise, optimise, profile, sample and integrate: arrays only, no names."""
