package handlers

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/caddya2a/caddy-a2a/internal/wire"
)

func (g *Gateway) bodyTooLarge() *refusal {
	return refuse(reasonTooLarge, wire.StatusErrorf(http.StatusRequestEntityTooLarge, "the request body is larger than %d bytes (max_body)", g.MaxBody))
}

// readBody reads a request body, of size bytes if that is not -1, into memory
// that the allowance covers. Room is taken before reading and in one step, so
// that half-read bodies never wait for each other. A body that turns out longer
// than size is cut one byte past it.
func (g *Gateway) readBody(ctx context.Context, from io.Reader, size int64, memory *allowance) ([]byte, *refusal) {
	if size > g.MaxBody {
		return nil, g.bodyTooLarge()
	}
	var body []byte
	var err error
	if size < 0 {
		body, err = io.ReadAll(io.LimitReader(from, min(freeBytes, g.MaxBody)+1))
		if size = g.MaxBody; err == nil && int64(len(body)) <= min(freeBytes, size) {
			return body, nil
		}
	}
	if err == nil && int64(len(body)) <= size {
		if why := memory.grow(ctx, size); why != nil {
			return nil, why
		}
		body, err = fill(from, body, size+1)
		memory.resize(min(int64(cap(body)), size))
	}
	if _, limited := errors.AsType[*http.MaxBytesError](err); limited {
		return nil, refuse(reasonTooLarge, wire.StatusErrorf(http.StatusRequestEntityTooLarge, "the request body is larger than the site allows"))
	}
	if err != nil {
		return nil, refuse(reasonBadRequest, wire.StatusErrorf(http.StatusBadRequest, "the request body broke off"))
	}
	if int64(len(body)) > g.MaxBody {
		return nil, g.bodyTooLarge()
	}
	return body, nil
}

// fill appends to body up to limit bytes in all. A body that is already begun
// has no known size, and grows in steps.
func fill(from io.Reader, body []byte, limit int64) ([]byte, error) {
	for int64(len(body)) < limit {
		if len(body) == cap(body) {
			capacity := limit
			if len(body) > 0 {
				capacity = min(limit, 4*int64(len(body)))
			}
			body = append(make([]byte, 0, capacity), body...)
		}
		n, err := from.Read(body[len(body):min(int64(cap(body)), limit)])
		if body = body[:len(body)+n]; errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
	}
	return body, nil
}
