"""The policy file, read into frozen, validated policies."""
