apiVersion: v2
name: web
description: The least that a chart needs for a Release
version: 1.0.0
