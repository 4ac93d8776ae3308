# Untested: this file has not been built. It follows the usual form for Caddy's
# builder image.
#
#   docker build -t caddy-a2a .
#   docker run -p 443:443 -v ./Caddyfile:/etc/caddy/Caddyfile -v caddy_data:/data caddy-a2a
#
# Keep /data on a volume: the ownership store is in it.

FROM caddy:2.11-builder AS builder

# Lets Go fetch a newer toolchain if the image's is older than go.mod asks for.
ENV GOTOOLCHAIN=auto
COPY . /src
RUN xcaddy build v2.11.9 --with github.com/caddya2a/caddy-a2a@v0.0.0=/src

FROM caddy:2.11

COPY --from=builder /usr/bin/caddy /usr/bin/caddy
