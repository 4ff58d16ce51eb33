package namesrv

import (
	"errors"
	"fmt"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/namesrv/controller"
)

// withController starts the controller that cfg may ask for inside a running server.
// If that fails, it stops the server.
func (s *Server) withController(cfg *conf.Namesrv, opts Options) (*Server, error) {
	if !cfg.EnableController {
		return s, nil
	}
	var err error
	s.controller, err = controller.Start(&cfg.Controller, controller.Options{
		Log: s.log, Listener: opts.ControllerListener, Dial: opts.Dial, Updating: &s.updating,
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start the controller: %w", err), s.Close())
	}
	return s, nil
}

func (s *Server) closeController() error {
	if s.controller == nil {
		return nil
	}
	return s.controller.Close()
}
