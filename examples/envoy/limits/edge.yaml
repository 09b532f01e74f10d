domain: edge
descriptors:
  # Each user has a limit of their own.
  - key: user
    rate_limit: { unit: minute, requests_per_unit: 3 }

  # All users share this one.
  - key: site
    value: all
    rate_limit: { unit: minute, requests_per_unit: 10 }

  # Each user's budget for /chat, where the cost is known only from the response.
  - key: tokens
    rate_limit: { unit: hour, requests_per_unit: 1000 }
