"""Translates between the APIs that applications speak and the gateway's one form of a request and a reply.

So an application's client need not be that of the run's model. A stream is sent in one piece, once its reply is whole.
"""
