"""Did this change make search better?"""
