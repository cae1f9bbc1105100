package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"os"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/eventid/registry"
	"github.com/seenlog/seenlog/internal/kafka/config"
	"github.com/seenlog/seenlog/oauth"
)

// registryFlags say how to reach a schema registry.
type registryFlags struct {
	Registry          string `group:"id" name:"schema-registry" env:"SEENLOG_SCHEMA_REGISTRY" placeholder:"URL" help:"The registry that has the schemas of Avro and Protobuf records; while it is away, reading waits. Separate its URLs with commas."`
	RegistryUser      string `group:"id" name:"schema-registry-user" env:"SEENLOG_SCHEMA_REGISTRY_USER" placeholder:"USER:PASSWORD" help:"The login for basic authentication."`
	RegistryToken     string `group:"id" name:"schema-registry-token" env:"SEENLOG_SCHEMA_REGISTRY_TOKEN" placeholder:"TOKEN" help:"A bearer token."`
	RegistryTokenFile string `group:"id" name:"schema-registry-token-file" env:"SEENLOG_SCHEMA_REGISTRY_TOKEN_FILE" placeholder:"FILE" help:"A file that holds a bearer token; read at each request."`
	RegistryCA        string `group:"id" name:"schema-registry-ca" env:"SEENLOG_SCHEMA_REGISTRY_CA" placeholder:"FILE" help:"The PEM certificates to trust, in place of the system's."`
	RegistryCert      string `group:"id" name:"schema-registry-cert" env:"SEENLOG_SCHEMA_REGISTRY_CERT" placeholder:"FILE" help:"The client's PEM certificate."`
	RegistryKey       string `group:"id" name:"schema-registry-key" env:"SEENLOG_SCHEMA_REGISTRY_KEY" placeholder:"FILE" help:"That certificate's PEM key."`
	KeyFormat         string `group:"id" name:"key-format" default:"auto" enum:"auto,framed,plain" help:"With a registry, whether keys carry a schema's ID, which then does not count: ${enum}. Auto goes by the subject TOPIC-key, and stops when in doubt."`
}

var keyFormats = map[string]eventid.KeyFormat{"auto": eventid.DetectKeys, "framed": eventid.FramedKeys, "plain": eventid.PlainKeys}

func (f *registryFlags) withRegistry(con *console, parsed *kong.Context, rule eventid.Rule) (eventid.Rule, error) {
	rule.KeyFormat = keyFormats[f.KeyFormat]
	if f.Registry == "" {
		others := f.RegistryUser + f.RegistryToken + f.RegistryTokenFile + f.RegistryCA + f.RegistryCert + f.RegistryKey
		if others != "" || rule.KeyFormat == eventid.FramedKeys {
			return rule, usageErrorf("a registry's login, its certificates and --key-format framed need --schema-registry URL")
		}
		return rule, nil
	}
	cfg := registry.Config{URL: f.Registry, Logger: con.logger(logLevelOf(parsed))}
	var hasPassword bool
	cfg.Username, cfg.Password, hasPassword = strings.Cut(withoutLineEnd(f.RegistryUser), ":")
	if f.RegistryUser != "" && !hasPassword {
		return rule, usageErrorf("--schema-registry-user must be USER:PASSWORD")
	}
	var err error
	if cfg.Token, err = f.registryToken(); err != nil {
		return rule, err
	}
	if cfg.TLS, err = f.registryTLS(); err != nil {
		return rule, err
	}
	schemas, err := registry.New(cfg)
	if err != nil {
		return rule, exitError{exitUsage, err}
	}
	rule.Registry = schemas
	return rule, nil
}

// logLevelOf reads the connection's flag, which each command embeds in a place of its own.
func logLevelOf(parsed *kong.Context) zerolog.Level {
	for _, flag := range parsed.Flags() {
		if flag.Name != "log-level" {
			continue
		}
		if level, err := zerolog.ParseLevel(flag.Target.String()); err == nil {
			return level
		}
	}
	return zerolog.WarnLevel
}

// registryToken returns nil if no flag names one.
func (f *registryFlags) registryToken() (oauth.Source, error) {
	switch {
	case f.RegistryToken != "" && f.RegistryTokenFile != "":
		return nil, usageErrorf("give --schema-registry-token or --schema-registry-token-file, not both")
	case f.RegistryToken != "":
		token := oauth.Token{Value: strings.TrimSpace(f.RegistryToken)}
		return func(context.Context) (oauth.Token, error) { return token, nil }, nil
	case f.RegistryTokenFile == "":
		return nil, nil
	}
	source, err := config.FromFile(f.RegistryTokenFile)
	if err != nil {
		return nil, usageErrorf("--schema-registry-token-file: %w", err)
	}
	return source, nil
}

// registryTLS returns nil if no flag names a file.
func (f *registryFlags) registryTLS() (*tls.Config, error) {
	if f.RegistryCA+f.RegistryCert+f.RegistryKey == "" {
		return nil, nil
	}
	cfg := new(tls.Config)
	if f.RegistryCA != "" {
		trusted, err := os.ReadFile(f.RegistryCA)
		if err != nil {
			return nil, usageErrorf("--schema-registry-ca: %w", err)
		}
		cfg.RootCAs = x509.NewCertPool()
		if !cfg.RootCAs.AppendCertsFromPEM(trusted) {
			return nil, usageErrorf("--schema-registry-ca: %s holds no certificate in PEM", printable(f.RegistryCA))
		}
	}
	if (f.RegistryCert == "") != (f.RegistryKey == "") {
		return nil, usageErrorf("give both --schema-registry-cert and --schema-registry-key, which may be one file")
	}
	if f.RegistryCert != "" {
		own, err := tls.LoadX509KeyPair(f.RegistryCert, f.RegistryKey)
		if err != nil {
			return nil, usageErrorf("--schema-registry-cert and --schema-registry-key: %w", err)
		}
		cfg.Certificates = []tls.Certificate{own}
	}
	return cfg, nil
}
