// Package compose tests docker-compose.yml and the Dockerfile by running them.
// It needs Docker with Compose, and the ports that the file publishes. Run it
// with "make compose-test".
package compose
