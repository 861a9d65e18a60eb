// This command asks Verdict whether mutating admission left a controller's own fields alone.
//
// A controller makes the call in validate right after it creates an object, and deletes the object unless the
// answer is an allow. Here both objects come from files. The exit code is 0 for allowed, 1 for denied and 2 if
// there is no verdict.
package main

//go:generate buf generate

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	verdictv1 "example.com/admitted/gen/verdict/v1"
)

const timeout = 10 * time.Second

var (
	service       = flag.String("service", "localhost:9443", "host:port of the decision service")
	tlsDir        = flag.String("tls-dir", "", "the folder of this cluster's tls.crt and tls.key, and of ca.crt")
	policy        = flag.String("policy", "", "the OwnershipPolicy, if the cluster has several")
	mainContainer = flag.String("main-container", "", "for a Pod, the controller's own container")
)

func main() {
	flag.Parse()
	decision, err := run(flag.Args())
	if err != nil {
		fmt.Fprintln(os.Stderr, "there is no verdict:", err)
		os.Exit(2)
	}
	if !decision.Allowed {
		fmt.Println(decision.Message)
		os.Exit(1)
	}
	fmt.Println("allowed")
}

func run(files []string) (*verdictv1.Decision, error) {
	if len(files) != 2 || *tlsDir == "" {
		return nil, errors.New("give -tls-dir, and then the desired and the admitted object as JSON files")
	}
	desired, err := os.ReadFile(files[0])
	if err != nil {
		return nil, err
	}
	admitted, err := os.ReadFile(files[1])
	if err != nil {
		return nil, err
	}
	connection, err := connect()
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	return validate(context.Background(), verdictv1.NewDecisionServiceClient(connection), desired, admitted)
}

// validate takes the object that was sent, with its TypeMeta set, and the response to the create.
func validate(ctx context.Context, client verdictv1.DecisionServiceClient, desired, admitted []byte) (*verdictv1.Decision, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := client.ValidateAdmitted(ctx, &verdictv1.ValidateAdmittedRequest{
		Policy:        *policy,
		Desired:       desired,
		Admitted:      admitted,
		MainContainer: *mainContainer,
		// This caller looks nothing up, so a policy that needs a fact fails instead of asking.
		Facts: &verdictv1.Facts{LastRound: true},
	})
	if err != nil {
		return nil, err
	}
	if response.Decision == nil {
		return nil, errors.New("the service needs more facts")
	}
	return response.Decision, nil
}

// connect makes the one connection that a controller keeps. The certificate's common name is its cluster.
func connect() (*grpc.ClientConn, error) {
	identity, err := tls.LoadX509KeyPair(filepath.Join(*tlsDir, "tls.crt"), filepath.Join(*tlsDir, "tls.key"))
	if err != nil {
		return nil, err
	}
	authorities, err := os.ReadFile(filepath.Join(*tlsDir, "ca.crt"))
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(authorities) {
		return nil, errors.New("ca.crt holds no certificate")
	}
	config := &tls.Config{Certificates: []tls.Certificate{identity}, RootCAs: roots, MinVersion: tls.VersionTLS13}
	// From grpc-go 1.63 on, NewClient takes the same arguments.
	return grpc.Dial(*service, grpc.WithTransportCredentials(credentials.NewTLS(config)))
}
