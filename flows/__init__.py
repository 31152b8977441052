"""The Prefect flow and the private server that it runs against."""
