package main

import (
	"net"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
)

// moveAway writes a kubeconfig like another, whose server is a round trip of this length away. stop ends the relay.
func moveAway(kubeconfig, moved string, roundTrip time.Duration) (stop func(), err error) {
	config, err := clientcmd.LoadFromFile(kubeconfig)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	cluster := config.Clusters[config.Contexts[config.CurrentContext].Cluster]
	server := strings.Trim(strings.TrimPrefix(cluster.Server, "https://"), "/")
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client, server, roundTrip)
		}
	}()
	cluster.Server = "https://" + listener.Addr().String()
	return func() { warn(listener.Close()) }, clientcmd.WriteToFile(*config, moved)
}

func relay(client net.Conn, address string, roundTrip time.Duration) {
	defer client.Close()
	time.Sleep(roundTrip) // TCP's handshake
	server, err := net.Dial("tcp", address)
	if err != nil {
		warn(err)
		return
	}
	go copyLate(server, client, roundTrip/2)
	copyLate(client, server, roundTrip/2)
}

// copyLate delays every byte and limits no rate. It closes to when from ends.
func copyLate(to, from net.Conn, delay time.Duration) {
	type packet struct {
		due  time.Time
		data []byte
	}
	underWay := make(chan packet, 1024)
	defer close(underWay)
	go func() {
		defer to.Close()
		for p := range underWay {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // The other direction sees that end go.
		}
	}()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if underWay <- (packet{time.Now().Add(delay), slices.Clone(buffer[:n])}); err != nil {
			return
		}
	}
}
