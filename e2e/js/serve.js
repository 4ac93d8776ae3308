import { createServer } from 'node:http';

// Serves on a free loopback port, which it prints, until the test that holds
// standard input ends.
export function serve(handler) {
  console.log = console.info = console.debug = console.error; // standard output is for the URL
  process.stdin.on('end', () => process.exit()).resume();
  // Closing idle connections would race with a client that reuses them.
  const server = createServer({ keepAliveTimeout: 0 }, handler);
  server.listen(0, '127.0.0.1', () => process.stdout.write(`http://127.0.0.1:${server.address().port}\n`));
}
