package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/redis/go-redis/v9"

	"github.com/seenlog/seenlog/bench/load"
)

// redisExpiry outlasts any run.
const redisExpiry = time.Hour

func (r *rig) startRedis(ctx context.Context) (addr string, err error) {
	log.Print("  starting Redis")
	dir, err := os.MkdirTemp("", "seenlog-redis-")
	if err != nil {
		return "", err
	}
	r.cleanUp.add(func() error { return os.RemoveAll(dir) })
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	free.Close()
	addr = free.Addr().String()

	// Snapshots and rewrites of the log are off. They would slow Redis, and run on into others' turns.
	server := exec.Command("redis-server", "--bind", "127.0.0.1", "--port", fmt.Sprint(free.Addr().(*net.TCPAddr).Port),
		"--dir", dir, "--appendonly", "yes", "--appendfsync", "everysec", "--save", "", "--auto-aof-rewrite-percentage", "0")
	if err := server.Start(); err != nil {
		return "", fmt.Errorf("start Redis (on Debian: apt install redis-server): %w", err)
	}
	r.cleanUp.add(func() error {
		err := server.Process.Kill()
		_ = server.Wait() // being killed is the usual end
		return err
	})

	conn, err := backoff.Retry(ctx, func() (net.Conn, error) { return net.Dial("tcp", addr) },
		backoff.WithBackOff(backoff.NewConstantBackOff(20*time.Millisecond)), backoff.WithMaxElapsedTime(10*time.Second))
	if err != nil {
		return "", fmt.Errorf("wait for Redis: %w", err)
	}
	return addr, conn.Close()
}

// redisAdding is SET NX EX, with a connection for each caller and a pipeline for each batch.
func (t *trial) redisAdding(name string, l load.Callers) contender {
	return contender{name, rival, func(context.Context) (load.Turn, error) {
		addr, err := t.redis()
		if err != nil {
			return nil, err
		}
		client := redis.NewClient(&redis.Options{Addr: addr, PoolSize: l.Count, ReadTimeout: time.Minute})
		t.cleanUp.add(client.Close)
		add := load.OneByOne(func(ctx context.Context, id string) (bool, error) {
			return client.SetNX(ctx, id, "1", redisExpiry).Result()
		})
		if l.IDsPerCall > 1 {
			add = pipelined(client)
		}
		drive := l.Drive(t.length, add)
		return func(ctx context.Context, round int) (load.Sample, error) {
			s, err := drive(ctx, round)
			if err != nil {
				return s, err
			}
			return s, client.FlushAll(ctx).Err()
		}, nil
	}}
}

func pipelined(client *redis.Client) load.Adder {
	return func(ctx context.Context, ids []string) (fresh int, err error) {
		pipe := client.Pipeline()
		for _, id := range ids {
			pipe.SetNX(ctx, id, "1", redisExpiry)
		}
		answers, err := pipe.Exec(ctx)
		for _, answer := range answers {
			if answer.(*redis.BoolCmd).Val() {
				fresh++
			}
		}
		return fresh, err
	}
}
