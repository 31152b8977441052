"""Where recordings are: on a file system or in S3, each named by a string."""
