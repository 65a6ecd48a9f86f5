"""The analyses that say why code stalls. Each returns plain tables."""
