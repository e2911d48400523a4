//! An MCP server for weather forecasts from Open-Meteo.
