# `docker compose config` accepts this file.
name: shop
services:
  storefront:
    image: nginx
    ports:
      - "80:80"
  admin:
    image: nginx
    ports:
      - "${ADMIN_PORT:-80}:80"
